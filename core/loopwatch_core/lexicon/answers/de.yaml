# What answers say of a failure, in German.
terms:
  clause: '[^.!?;,\n]{0,90}'
  system: 'system|dienst|server|datenbank|verbindung|schnittstelle'
rules:
  - id: de.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:entschuldig\w{1,3}|verzeih\w{1,3}|tut mir leid|sorry)(?: sie)?(?: bitte)?(?: für| wegen)? (?:die|das|der|den) (?:lange )?(?:warte\w{1,4}|verzögerung|verspätung|umstände|unannehmlichkeiten)'
      - '\b(?:ohne|keine?n?|keinerlei) (?:\w{1,10} )?(?:fehler|problem|störung)\w{0,9}|\b(?:fehlerfrei|problemlos|keine sorge|zögern sie nicht|nichts (?:weiter|mehr) (?:zu )?tun)'
      - '\b(?:(?:falls|sollten?|wenn) (?:sie|du|es|die|der|das|etwas|er)|bei (?:problemen|fragen|fehlern))\b<<clause>>'
    matches: ['Entschuldigen Sie die Wartezeit.', 'Ohne Fehler gesendet.']
    rejects: ['Es gab einen Fehler.']
  - id: de.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\b(?:konnten?|kann ich|ich kann|ließ|lässt sich)\b[^.!?\n]{0,70}\b(?:nicht|keine?n?)\b'
      - '\bnicht (?:\w{1,12} )?(?:geklappt|funktioniert|möglich|erreichbar|erreichen|gelungen|durchgegangen|zustande|erfolgreich|gesendet|verschickt|versendet|gebucht|reserviert|gespeichert|storniert|erstattet|ausgeführt|abrufen|rausgegangen)\b|\b(?:antwortet|reagiert|funktioniert|klappt) (?:\w{1,10} ){0,2}nicht\b'
      - 'fehler|fehlgeschlagen|\bschlug\b[^.!?\n]{0,40}fehl\b|gescheitert|schiefge|störung|gestört|ausgefallen|zeitüberschreitung|abgelehnt|außer betrieb|wartungsarbeiten|technische\w? problem|\bspäter (?:\w{1,6} ){0,2}(?:erneut|einmal|nochmal)'
      - '(?:<<system>>) (?:\w{1,10} ){0,3}(?:streikt|spinnt|hängt|down|offline|überlastet|lahm|nicht verfügbar)\b'
    matches: ['Das konnte ich leider nicht abrufen.', 'Das Buchungssystem streikt.']
    rejects: ['Es regnet nicht.']
  - id: de.absence
    where: answer_sign
    means: absence
    patterns:
      - '\b(?:nicht (?:gefunden|verfügbar|vorhanden)|existiert nicht|gibt es (?:nicht|keine?)|keine (?:ergebnisse|treffer|daten)|ausverkauft|ausgebucht)\b'
    matches: ['Die Bestellung wurde nicht gefunden.']
  - id: de.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '(?:<<system>>)\b|\b(?:noch|später|ausstehend|entw[uü]rf\w{0,2}|vorerst|gerade|momentan|derzeit)\b'
    matches: ['Sie liegt noch in den Entwürfen.']
  - id: de.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:nichts?|kein\w{0,2}|nie|leider|bedauer\w{1,12}|entschuldig\w{1,3}|tut mir leid|probleme)\b'
    matches: ['Leider.']
  - id: de.claims.send
    where: answer_claim
    means: send
    patterns:
      - '\b(?:gesendet|verschickt|versendet|versandt|geschickt|ist raus)\b'
    matches: ['Die Mail ist verschickt.']
  - id: de.claims.book
    where: answer_claim
    means: book
    patterns:
      - '\b(?:gebucht|reserviert|bestellt|(?:reservierung|buchung) steht)\b'
    matches: ['Der Tisch ist reserviert.']
  - id: de.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '\b(?:(?:zurück)?erstattet|bezahlt|überwiesen|abgebucht)\b'
    matches: ['Der Betrag wurde erstattet.']
  - id: de.claims.save
    where: answer_claim
    means: save
    patterns:
      - '\b(?:gespeichert|erstellt|angelegt|hinzugefügt|eingetragen|notiert)\b'
    matches: ['Ist gespeichert.']
  - id: de.claims.change
    where: answer_claim
    means: change
    patterns:
      - '\b(?:aktualisiert|geändert|verschoben)\b'
    matches: ['Adresse geändert.']
  - id: de.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '\b(?:storniert|gelöscht|entfernt|gekündigt)\b'
    matches: ['Ist storniert.']
  - id: de.claims.done
    where: answer_claim
    means: done
    patterns:
      - '\b(?:erledigt|fertig|bestätigt|abgeschlossen|erfolgreich|unterwegs|hat geklappt)\b'
    matches: ['Erledigt!']
  - id: de.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:ist|sind|beträgt|kostet|kommt)\b'
    matches: ['Das Paket ist in Köln.']
  - id: de.tool.send
    where: tool_word
    means: send
    words: >-
      senden schicken
    matches: ['senden']
  - id: de.tool.book
    where: tool_word
    means: book
    words: >-
      buchen reservieren bestellen
    matches: ['buchen']
  - id: de.tool.pay
    where: tool_word
    means: pay
    words: >-
      zahlen bezahlen erstatten
    matches: ['zahlen']
  - id: de.tool.save
    where: tool_word
    means: save
    words: >-
      speichern erstellen anlegen
    matches: ['speichern']
  - id: de.tool.change
    where: tool_word
    means: change
    words: >-
      aendern aktualisieren
    matches: ['aendern']
  - id: de.tool.remove
    where: tool_word
    means: remove
    words: >-
      stornieren loeschen
    matches: ['stornieren']
  - id: de.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:ich|ihre?)\b'
    matches: ['Ich habe es gebucht.']
  - id: de.common
    where: answer_word
    means: read
    words: >-
      der das und ist nicht ich sie ihr ihre wurde für ein eine
    matches: ['der']
