"""Every change goes through `commit`: lock, plan, record, apply, tell the listeners."""
