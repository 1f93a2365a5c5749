"""The dashboard, with a subpackage for each page. Only this package imports Streamlit."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
NAVIGATION_SCRIPT = _PACKAGE_DIRECTORY / "ui" / "navigation.py"
DASHBOARD_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "pages").is_dir() else _PACKAGE_DIRECTORY.parent
"""The directory of `app.py`, `pages/` and `.streamlit/`: the checkout, or the package in an installed wheel."""


def get_page_path(page_name: str) -> Path:
    """Return the script of a page, such as "explore"."""
    return DASHBOARD_DIRECTORY / "pages" / f"{page_name}.py"
