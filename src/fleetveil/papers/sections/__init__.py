"""A paper's own tables and figures, as a section of the report of the sweep that reproduces it.

Every module here is imported when a report is written, and yields nothing for any other sweep.
"""
