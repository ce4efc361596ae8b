"""Links, topologies and routes, and the loop that carries messages over them."""
