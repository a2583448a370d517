# A city's commuters report how long each link took, and route on the delays that they learn.
name: navigation
# Longest delay on one link that a report counts. A longer one counts as this long.
longest_delay_s: 120.0
# Length of the stretches of road whose links are reported together. The default is about the queue at a
# busy signal, and 0 reports each link alone.
stretch_m: 200.0
