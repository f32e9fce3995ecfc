"""The browser editor: one static page, and a loopback server that regenerates the map for it."""
