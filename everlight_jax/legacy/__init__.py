"""What only the weights of releases 0.1.0 and 0.2.0 need. Only `inference.stages` imports it.

Nothing here trains. The constants are those that these weights were made for, and must stay.
"""
