/* Usage: run_as_subreaper PROGRAM [ARGUMENT]... The program adopts orphans, as process 1 does. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argument_count, char **arguments)
{
    if (argument_count > 1 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
        execvp(arguments[1], arguments + 1);
    perror("run_as_subreaper");
    return 1;
}
