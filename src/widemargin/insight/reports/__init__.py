"""One self-contained web page about a model or a result, for a reader who is no specialist.

A report is a `Page` of plain strings, tables and pictures, and only page.html turns those into
markup. Pictures are SVG images in data URLs, drawn at the width of a phone.
"""
