# POCA on the embedded generator. These are the defaults.
{}
