"""Where the vectors lie: in Qdrant, embedded or on a server."""
