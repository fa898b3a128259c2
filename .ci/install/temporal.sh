if [ ! -x .tools/temporal/bin/temporal ]; then
    micromamba create -y -q -p "$PWD/.tools/temporal" --override-channels -c conda-forge temporalio-cli=1.7.0
fi
