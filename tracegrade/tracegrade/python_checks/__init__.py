"""Runs the checks that users write in Python.

Their code runs only in `host`, a process that can be killed. It asks the grader for each value that a check reads, in
lines of JSON. `loading` is the one way in, and takes only a policy that was read from a file.
"""
