# Regular expressions, sorting, die (a longjmp), signals, fork, and a module that is loaded late.
use strict;
use warnings;
use List::Util qw(sum);

my %seen;
$seen{lc $_}++ for map { /(\w+)/g } <STDIN>;
print "$_ $seen{$_}\n" for (sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen)[0 .. 9];
printf "%.6f\n", sum(map { sin($_) / $_ } 1 .. 200);
eval { die "thrown\n" } or print $@;
local $SIG{USR1} = sub { print "caught\n" };
kill USR1 => $$;
exit 4 unless fork;
wait;
print $? >> 8, "\n";
