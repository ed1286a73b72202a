"""A run's settings: their schema, the presets and recipes that fill it, and the parsing of commands and files.

Nothing here loads torch, so that help and mistakes come back at once.
"""
