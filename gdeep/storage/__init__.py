"""Model files: plain data, checksummed and written atomically."""

from gdeep.storage.atomic import check_writable
from gdeep.storage.model_file import load, save

__all__ = ["check_writable", "load", "save"]
