# The protocol of `ns3`, with each frame's fate drawn from the scenario's ns-3 traces.
name: replay
# Transmit power of every radio.
tx_power_dbm: 20.0
# Exponent of the log-distance path loss. Nakagami fading comes on top of that loss.
path_loss_exponent: 2.7
# Path loss at a distance of 1 m.
reference_loss_db: 46.68
# Noise figure of every receiver.
noise_figure_db: 7.0
# Received power at which the channel counts as busy. A frame that is detected makes it busy anyway, so to
# ignore stronger frames raise `preamble_threshold_dbm` too.
cca_threshold_dbm: -85.0
# Least power at which a frame is detected.
preamble_threshold_dbm: -82.0
# Received power below which a signal is ignored, even as interference. The default is what ns-3 makes of
# CPQ's -101 dBm on a 10 MHz channel.
sensitivity_dbm: -104.0
# Size of a beacon's UDP payload.
beacon_bytes: 100
# Time between an RSU's beacons, and between its looks at the queue.
beacon_interval_s: 0.1
# Number of the last `contact_window_beacons` beacons that a vehicle must hear to be in contact.
contact_beacons: 3
# Number of recent beacons by which a vehicle's contact is judged.
contact_window_beacons: 5
# Size of the chunks into which a message is cut. With its headers, 1,400 fits a 1,500-byte packet.
chunk_bytes: 1400
# Number of chunks that are sent before the sender asks for an acknowledgement.
window_chunks: 16
# Time that a sender waits for an acknowledgement. The default outlasts all of its MAC retries.
timeout_s: 0.04
# Number of times that one chunk is repeated before the attempt fails.
chunk_retries: 7
# Whether a failed attempt keeps its chunks for the next contact of the same drive, at any RSU.
resume: false
# Whether an object of over three chunks for several vehicles is erasure-coded, so that all in range
# overhear it.
broadcast: false
