"""ID3 trees, KD-Tree forests and pattern matching, on plain arrays. They know no exam."""
