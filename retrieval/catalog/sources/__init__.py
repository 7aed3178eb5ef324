"""Where pictures come from: a folder, an S3 bucket or the web."""
