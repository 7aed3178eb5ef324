"""Tables, pictures and durable writes."""
