open('out', 'w').write('10')
