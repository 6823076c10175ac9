"""Running a detector over many pictures, videos and cameras.

sources ─► reading ─► search ─► rendering ─► saving, records; `Job` joins them, and `overlap` runs them side by side.
"""

from darknet_py.pipeline.cluster import Cluster
from darknet_py.pipeline.frames import Failure, Frame, Result
from darknet_py.pipeline.job import Job, Observer, Summary
from darknet_py.pipeline.outputs import Outputs
from darknet_py.pipeline.search import Search, detect_sources
from darknet_py.pipeline.sources import Source

__all__ = [
    "Cluster",
    "Failure",
    "Frame",
    "Job",
    "Observer",
    "Outputs",
    "Result",
    "Search",
    "Source",
    "Summary",
    "detect_sources",
]
