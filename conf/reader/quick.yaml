# Learns visibly from scratch in a quarter of an hour on two cores. These are the defaults.
{}
