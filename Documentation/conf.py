# SPDX-License-Identifier: MIT
"""Sphinx's settings. Build with "make docs", which first extracts the headers' comments."""

project: str = "amrdma"
highlight_language: str = "none"
html_show_copyright: bool = False
html_theme_options: dict[str, str] = {"page_width": "1100px"}
