"""Readers: from users' files to a Model. None of them runs what it reads."""
