"""The query views: their tables, the loop that fills them from the fold, and the queries that read them."""
