# A city's commuters report how long each link took, and route on the delays that they learn.
name: navigation
# Longest delay on one link that a report counts. A longer one counts as this long.
longest_delay_s: 120.0
# Share of its time that a trip must be expected to save before a vehicle leaves the map's route. It keeps
# noise from sending vehicles on detours where there is nothing to learn.
least_gain: 0.05
# Length of the stretches of road whose links are reported together. The default is about the queue at a
# busy signal, and 0 reports each link alone.
stretch_m: 200.0
