/* For LD_PRELOAD: hides MD5 from EVP_MD_fetch, as OpenSSL's FIPS mode does. */
#include <dlfcn.h>
#include <openssl/evp.h>
#include <strings.h>

[[gnu::visibility("default")]] EVP_MD *EVP_MD_fetch(OSSL_LIB_CTX *ctx, const char *algorithm,
                                                    const char *properties)
{
    typeof(EVP_MD_fetch) *fetch = (typeof(EVP_MD_fetch) *)dlsym(RTLD_NEXT, "EVP_MD_fetch");

    return strcasecmp(algorithm, "MD5") == 0 ? nullptr : fetch(ctx, algorithm, properties);
}
