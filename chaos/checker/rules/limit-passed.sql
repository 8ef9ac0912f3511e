SELECT format('%s is %s, but by %s %s ran at once', rule, most, witness, max(load))
FROM loads WHERE load > most GROUP BY witness, rule, most
