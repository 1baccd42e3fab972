/* glibc 2.26 folded this header into locale.h. A Postgres built on an older one, such as conda-forge's, still asks for it. */
#include <locale.h>
