"""One offline page that shows how good a model is."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("gdeep.report needs Matplotlib; run: pip install matplotlib") from error

from gdeep.report.page import save_report

__all__ = ["save_report"]
