# Temporal's dynamic configuration. idem needs none, but the server does not start without the file.
{}
