"""From a graph to a plan: placement, fusion, scheduling and buffers."""
