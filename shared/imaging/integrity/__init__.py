"""Telling whole images from those that were cut short or partly zeroed, which decoders fill in without a word."""
