"""The files of a run: what they are called, how they are written safely, and where a restart goes on."""
