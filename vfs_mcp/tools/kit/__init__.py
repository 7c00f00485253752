"""What tools share: arguments, replies within a budget, paging, batches and the editing loop."""
