# Learns visibly from scratch within a quarter of an hour on two cores. These are the defaults.
{}
