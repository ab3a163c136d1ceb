"""From a log's records to documents, and to questions whose answers the parse gives."""
