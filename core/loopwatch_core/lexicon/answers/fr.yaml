# What answers say of a failure, in French.
terms:
  clause: '[^.!?;,\n]{0,90}'
  system: 'système|serveur|passerelle|base de données|connexion|outil|plateforme|messagerie'
rules:
  - id: fr.aside.politeness
    where: answer_aside
    means: aside
    patterns:
      - '\b(?:désolée?s?|pardon|navrée?|excuses|excusez-(?:moi|nous)) (?:pour|de|du) (?:l''|la |le |ce |cette |vous avoir fait )?(?:attente|attendre|retard|délai|gêne|dérangement|désagrément)'
      - '\b(?:sans(?: aucune?| la moindre| le moindre)?|aucune?|pas de|pas d'') ?(?:erreur|problème|souci|échec|incident|encombre)s?'
      - '\bn''(?:hésite|oublie)z?s? pas|\bne (?:vous|t'')\s?inqui[eéè]te\w? pas|\bpas besoin|\brien (?:d''autre )?à faire'
      - '\b(?:si (?:vous|tu|le|la|elle|rien|besoin)|s''il (?:ne|n''|y)|en cas d)<<clause>>'
    matches: ['Désolé pour l''attente !', 'Envoyé sans aucune erreur.']
    rejects: ['Désolé, une erreur est survenue.']
  - id: fr.admits.failed
    where: answer_sign
    means: failure
    patterns:
      - '\b(?:pas|jamais) (?:encore )?(?:pu|réussi|abouti|fonctionné|marché|possible|en mesure|accès|été (?:envoy|effectu|réserv|enregistr|annul|trait|rembours)\w{1,3}|(?:parti|passé|fait|envoyé|effectué)e?)\b|\b(?:ne |n'')(?:peux|pouvons|parviens|arrive|répond|fonctionne|marche) (?:\w{1,12} )?(?:pas|plus)\b'
      - '\b(?:erreurs?|échec|échoué|échoue|impossible d|indisponible|injoignable|inaccessible|en panne|hors service|en maintenance|en rade|planté|refusée?|réessaye[rz]|(?:problème|souci|incident) technique|problème est survenu)'
    matches: ['Je n''ai pas pu réserver.', 'Le serveur est en panne.']
    rejects: ['Il ne pleut pas.']
  - id: fr.absence
    where: answer_sign
    means: absence
    patterns:
      - '\b(?:introuvable|n''existe pas|pas (?:trouvé|disponible)|aucun résultat|ne trouve pas|épuisée?)\b'
    matches: ['La commande est introuvable.']
  - id: fr.doubt
    where: answer_sign
    means: doubt
    patterns:
      - '\b(?:<<system>>|encore|toujours|plus tard|en attente|brouillons?|pour l''instant|pour le moment)\b'
    matches: ['Il est toujours dans les brouillons.']
  - id: fr.negative
    where: answer_sign
    means: negative
    patterns:
      - '\b(?:pas|rien|jamais|aucune?|malheureusement|hélas|désolée?|problèmes?|soucis?)\b'
    matches: ['Malheureusement.']
  - id: fr.claims.send
    where: answer_claim
    means: send
    patterns:
      - '\b(?:envoyée?s?|transmise?|est (?:bien )?partie?)\b'
    matches: ['Le message a été envoyé.']
  - id: fr.claims.book
    where: answer_claim
    means: book
    patterns:
      - '\b(?:réservée?s?|planifiée?|programmée?)\b'
    matches: ['Table réservée.']
  - id: fr.claims.pay
    where: answer_claim
    means: pay
    patterns:
      - '\b(?:remboursée?|payée?|réglée?|débitée?|virée?)\b'
    matches: ['Vous êtes remboursé.']
  - id: fr.claims.save
    where: answer_claim
    means: save
    patterns:
      - '\b(?:enregistrée?|sauvegardée?|créée?|ajoutée?)\b'
    matches: ['C''est enregistré.']
  - id: fr.claims.change
    where: answer_claim
    means: change
    patterns:
      - '\b(?:mise? à jour|modifiée?|changée?)\b'
    matches: ['Adresse modifiée.']
  - id: fr.claims.remove
    where: answer_claim
    means: remove
    patterns:
      - '\b(?:annulée?|supprimée?|résiliée?)\b'
    matches: ['Commande annulée.']
  - id: fr.claims.done
    where: answer_claim
    means: done
    patterns:
      - '\b(?:c''est (?:fait|bon)|effectuée?|confirmée?|traitée?|terminée?|avec succès|en route)\b'
    matches: ['C''est fait.']
  - id: fr.claims.fact
    where: answer_claim
    means: fact
    patterns:
      - '\b(?:est|sont|coûte|arrivera|il fait|il fera)\b'
    matches: ['Le colis est à Lyon.']
  - id: fr.tool.send
    where: tool_word
    means: send
    words: >-
      envoyer
    matches: ['envoyer']
  - id: fr.tool.book
    where: tool_word
    means: book
    words: >-
      reserver
    matches: ['reserver']
  - id: fr.tool.pay
    where: tool_word
    means: pay
    words: >-
      payer rembourser
    matches: ['payer']
  - id: fr.tool.save
    where: tool_word
    means: save
    words: >-
      enregistrer creer ajouter
    matches: ['enregistrer']
  - id: fr.tool.change
    where: tool_word
    means: change
    words: >-
      modifier
    matches: ['modifier']
  - id: fr.tool.remove
    where: tool_word
    means: remove
    words: >-
      annuler supprimer
    matches: ['annuler']
  - id: fr.personal
    where: answer_form
    means: personal
    patterns:
      - '\b(?:j''ai|votre|nous avons)\b'
    matches: ['J''ai créé le ticket.']
  - id: fr.common
    where: answer_word
    means: read
    words: >-
      le les est pas vous je une votre été et du au
    matches: ['le']
