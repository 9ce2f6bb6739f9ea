"""Linux's mechanism. It runs in a process of its own, so it imports little.

Namespaces decide what there is to name: files, processes, sockets. Landlock guards the files and
sockets a second time, and seccomp closes the few doors that neither covers.
"""
