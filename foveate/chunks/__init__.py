"""The block model: variables, the store, operators and how they are mapped over items."""

from foveate.chunks.allocator import keep_freed_buffers

keep_freed_buffers()
