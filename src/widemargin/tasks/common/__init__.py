"""What the tasks share: reading later files, times, and made-up rows."""
