"""The browser editor: one static page, and a loopback server that draws and keeps its work."""
