"""Us beside the Node reference server, ripgrep and rclone, interleaved, with the answers checked."""
