"""From the user's Python to a Program that is known to speak for it.

jit             is the way in for functions, with a `specialization` for each form of the arguments
rows            is the way in for rows of data
trace           runs the code on placeholders, and refuses it if one run cannot speak for all
monitor         follows the lines that run, and `reach` finds all that their names lead to
trust           is the allow-list of what a guard can vouch for
guard           remembers what they read, and notices when it has changed
"""
