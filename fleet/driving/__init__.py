"""Every tick, on arrays: perception, routes, right of way, actions, guard and control."""
