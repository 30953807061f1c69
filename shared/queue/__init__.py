"""Getting jobs to workers, and keeping them there until they are done."""
