"""The English that search knows. The lists are model-written, and name no product or server."""

STOP_WORDS = """
a about also am an and any are as at be been being but by can could did do does for from had has have he her here him
his how i if in into is it its just let ll may me might must my need of on or our please re s shall she should so some
such t than that the their them then there these they this those to too us ve very via want was we were what when where
whether which while who whom why will with would you your
"""

# Words that tools use for one thing, in groups. A word may be in several groups.
SYNONYMS = """
get fetch retrieve read show view display; list enumerate show all; get describe detail info information
search find lookup query; create add new make; create generate build; add insert append
delete remove erase drop destroy; clear purge reset; update edit modify change; update set; write save store
run execute invoke; start launch begin; stop terminate kill halt; cancel abort; send post publish
copy duplicate clone; move rename; convert transform translate; compare diff difference; check verify validate
calculate compute; count number total; navigate visit browse goto; click press tap; undo revert rollback restore
enable activate; disable deactivate; login signin authenticate; buy purchase; book reserve; merge combine
summary overview summarize; recommend suggest; recent latest newest; current now; popular trending top
multiple batch bulk several many; directory folder dir; repository repo; database db; document doc
documentation docs manual; file document; image picture photo; screenshot snapshot capture; email mail; message msg
issue ticket bug; task todo; user member person people; customer client; organization org company; meeting event
calendar schedule; configuration config setting preference; statistics stats metric; history log
error exception failure; price cost quote; stock share equity; cryptocurrency crypto coin; location place
address location; url link; website site webpage page; web internet online; application app; environment env
permission access role; label tag; spreadsheet sheet workbook; slide presentation; chart graph plot diagram
paper article publication; movie film; song track music; pr pullrequest; kubernetes k8s; vm virtualmachine
id identifier; shell terminal command; status state health; reply respond answer; relation relationship link
"""
