"""What a reader finds in a report's page, without a browser."""

import re
from html import unescape


def rows_of(page):
    """Return the rows of all its tables, each as its cells' words."""
    rows = re.findall(r"<tr>(.*?)</tr>", page, re.DOTALL)
    cells = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.DOTALL) for row in rows]
    return [[" ".join(unescape(re.sub("<[^>]*>", " ", cell)).split()) for cell in row] for row in cells]
