"""Pictures in, boxes out: loading, resizing, candidate selection, NMS and drawing."""
