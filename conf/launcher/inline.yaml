# Everything in this process, for a debugger. No pairing, and no protection from crashes.
kind: inline
