"""Stand-ins for C Darknet's program, its darknet.py and OpenCV 4's Darknet importer."""
