"""What one request may ask for, and how many may wait. docs/limits.md lists these."""

QUERY = 1000  # characters
HITS = 1000  # in one answer
NAME = 2000  # characters of an id, a filter or a user
FILTERS = 100
HEAD_BYTES = 64 * 1024  # the address and the headers
BODY_BYTES = 64 * 1024
WRITES, WRITE_BYTES = 1000, 4 * 1024 * 1024  # in one request
UPLOAD_BYTES = 20 * 1024 * 1024
UPLOAD_PIXELS = 64_000_000
UPLOAD_SECONDS = 60  # for a body to arrive
REQUESTS = 512  # being answered at once
UPLOADS = 16
ARRIVING_BYTES = UPLOADS * UPLOAD_BYTES  # of large bodies that are not yet whole
CONNECTIONS = 4096
WAITING_PER_CORE = 32  # queries; about a second of work
THUMBNAIL, PREVIEW = 400, 1280  # pixels on the longer side
BUSY = "The server is busy; try again in a second."


class Busy(Exception):
    """Too much is waiting already."""
