"""One self-contained web page about a model or a result, for a reader who is no specialist."""
