// SPDX-License-Identifier: GPL-2.0
/* The cluster secret. It can be set, but never read back. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <crypto/hash.h>
#include <linux/module.h>

#include "base/secret.h"

/* A dialler proves itself to whoever replies, who could then guess a short one at leisure. */
#define SECRET_MIN	16
#define SECRET_MAX	256

static DEFINE_MUTEX(secret_lock);
static struct crypto_shash *hmac;

/* Without a secret, the proof is all zeros. */
int amrdma_secret_prove(const void *data, size_t size, u8 proof[AMRDMA_PROOF_SIZE])
{
	int err = 0;

	memset(proof, 0, AMRDMA_PROOF_SIZE);
	mutex_lock(&secret_lock);
	if (hmac)
		err = crypto_shash_tfm_digest(hmac, data, size, proof);
	mutex_unlock(&secret_lock);
	return err;
}

static void secret_replace(struct crypto_shash *new)
{
	mutex_lock(&secret_lock);
	crypto_free_shash(hmac);
	hmac = new;
	mutex_unlock(&secret_lock);
}

static int secret_set(const char *value, const struct kernel_param *param)
{
	size_t length = strlen(value);
	struct crypto_shash *new;
	int err;

	if (length && value[length - 1] == '\n')
		length--;
	if (!length) {
		secret_replace(NULL);
		return 0;
	}
	if (length < SECRET_MIN || length > SECRET_MAX) {
		pr_err("the secret must have %d to %d bytes\n", SECRET_MIN, SECRET_MAX);
		return -EINVAL;
	}
	new = crypto_alloc_shash("hmac(sha256)", 0, 0);
	if (IS_ERR(new))
		return PTR_ERR(new);
	err = crypto_shash_setkey(new, value, length);
	if (err)
		crypto_free_shash(new);
	else
		secret_replace(new);
	return err;
}

/* Also after a load that failed. Nothing else of the module runs by then. */
static void secret_free(void *arg)
{
	crypto_free_shash(hmac);
}

static const struct kernel_param_ops secret_ops = {
	.set = secret_set,
	.free = secret_free,
};

module_param_cb(secret, &secret_ops, NULL, 0200);
MODULE_PARM_DESC(secret, "What all nodes of the cluster must know: 16 to 256 bytes (default: none)");
